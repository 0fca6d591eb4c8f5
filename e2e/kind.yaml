apiVersion: kind.x-k8s.io/v1alpha4
kind: Cluster
nodes:
  - role: control-plane
    image: kindest/node:v1.34.3
containerdConfigPatches:
  - |
    [plugins."io.containerd.nri.v1.nri"]
    disable = false

    [plugins."io.containerd.grpc.v1.cri".containerd.runtimes.kata]
    runtime_type = "io.containerd.runc.v2"
    pod_annotations = [
      "io.kubernetes.cri.sandbox-cpu-period",
      "io.kubernetes.cri.sandbox-cpu-quota",
      "io.kubernetes.cri.sandbox-memory",
    ]

    [plugins."io.containerd.grpc.v1.cri".containerd.runtimes.kata.options]
    SystemdCgroup = true
    BinaryName = "/usr/local/bin/recording-runc"
