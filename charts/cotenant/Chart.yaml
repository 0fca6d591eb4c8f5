apiVersion: v2
name: cotenant
description: Lends idle capacity to batch pods, keeps services fast, and shows many clusters in one place
type: application
version: 0.2.0
appVersion: 0.2.0
# The first release with ValidatingAdmissionPolicy, matchConditions and the node's name in a pod's token.
kubeVersion: ">=1.30.0-0"
