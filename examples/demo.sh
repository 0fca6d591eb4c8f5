#!/usr/bin/env bash
# Cotenant's three jobs on a throwaway sandbox, driven with kubectl. Each step checks what it claims.
set -euo pipefail
cd "$(dirname "$0")/.."

sandbox=$(mktemp -d)
clean_up() {
  cotenant sandbox down --dir "$sandbox"
  rm -rf "$sandbox"
}
trap clean_up EXIT

step() { printf '\n== %s\n' "$*"; }

die() {
  echo "The demo failed: $*" >&2
  exit 1
}

# Print a command as one would type it, and run it.
show() {
  local word line='$'
  for word in "$@"; do
    if [[ $word == *[^[:alnum:]=./:,_-]* ]]; then line+=" '$word'"; else line+=" $word"; fi
  done
  echo "$line"
  "$@"
}

# Wait until a field of an object has a value: expect KIND/NAME JSONPATH VALUE.
expect() {
  local found deadline=$((SECONDS + 60))
  until found=$(kubectl get "$1" -o "jsonpath={$2}") && [[ $found == "$3" ]]; do
    ((SECONDS < deadline)) || die "$1 has $2 = '$found', not '$3'"
    sleep 0.2
  done
}

qos=.spec.resourceQOSStrategy.lsClass.memoryQOS
show_nodeslos() {
  show kubectl get nodeslos -o \
    "custom-columns=NODE:.metadata.name,MEMORY-QOS:$qos.enable,MIN-PERCENT:$qos.minLimitPercent,OVERRIDES:.status.overrideCount"
}
set_min_percent() {
  show kubectl -n koordinator-system patch configmap slo-controller-config -p \
    "data: {resource-qos-config: \"clusterStrategy: {lsClass: {memoryQOS: {enable: true, minLimitPercent: $1}}}\"}"
}

step "Start a hub and two members, each a real etcd and kube-apiserver"
tools=$(cotenant sandbox up --dir "$sandbox" --members 2 -o json | sed -n 's/^ *"tools": "\(.*\)",$/\1/p')
export PATH="$tools:$PATH" KUBECONFIG="$sandbox/kubeconfig" KUBECACHEDIR="$sandbox/kubectl-cache"
show kubectl get nodes -L pool

step "One ConfigMap becomes a NodeSLO for each node"
show kubectl apply -f examples/memory-qos-config.yaml
for node in node-1 node-2 node-3; do expect "nodeslo/$node" "$qos" '{"enable":true}'; done
show_nodeslos

step "An edit of one NodeSLO lasts, also when the config changes for all nodes"
show kubectl patch nodeslo node-2 --type merge -p 'spec: {resourceQOSStrategy: {lsClass: {memoryQOS: {minLimitPercent: 100}}}}'
set_min_percent 40
expect nodeslo/node-1 "$qos.minLimitPercent" 40
expect nodeslo/node-3 "$qos.minLimitPercent" 40
expect nodeslo/node-2 .status.overrideCount 1
expect nodeslo/node-2 "$qos.minLimitPercent" 100
show_nodeslos

step "A bad config is refused, with key, path, value and remedy"
if refusal=$(set_min_percent 140 2>&1); then die "the bad config was accepted"; fi
echo "$refusal"
[[ $refusal == *"denied the request"*resource-qos-config*minLimitPercent*140* ]] || die "the refusal does not name the mistake"

step "A Batch pod gets the annotations that limit it and that size its Kata VM"
show kubectl create -f examples/kata-batch-pod.yaml
show kubectl annotate pod offline-job --list
expect pod/offline-job '.metadata.annotations.node\.koordinator\.sh/extended-resource-spec' \
  '{"containers":{"worker":{"limits":{"kubernetes.io/batch-cpu":"4k","kubernetes.io/batch-memory":"4Gi"},"requests":{"kubernetes.io/batch-cpu":"4k","kubernetes.io/batch-memory":"4Gi"}}}}'
expect pod/offline-job '.metadata.annotations.io\.kubernetes\.cri\.sandbox-cpu-quota' 400000
expect pod/offline-job '.metadata.annotations.io\.kubernetes\.cri\.sandbox-memory' 4294967296

step "The hub follows its members: three pods of 2 CPUs each arrive on member-1"
expect membercluster/member-1 .status.podSummary.total 2
show kubectl get memberclusters
show kubectl --kubeconfig "$sandbox/member-1.kubeconfig" create -f examples/member-pods.yaml
expect membercluster/member-1 .status.podSummary.total 5
expect membercluster/member-1 .status.resourceSummary.allocated.cpu 7
expect membercluster/member-2 .status.resourceSummary.allocated.cpu 1
show kubectl get memberclusters

step "Every step showed what it should. To explore on your own: cotenant sandbox up"
