"""The models of the custom resources and of the ConfigMap, from which the CRDs and schemas are generated."""
