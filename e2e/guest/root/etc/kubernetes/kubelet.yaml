apiVersion: kubelet.config.k8s.io/v1beta1
kind: KubeletConfiguration
cgroupDriver: "@CGROUP_DRIVER@"
cpuManagerPolicy: "@CPU_POLICY@"
reservedSystemCPUs: "@RESERVED_CPUS@"
authentication:
  x509: {clientCAFile: /etc/kubernetes/ca.crt}
  webhook: {enabled: false}
authorization: {mode: AlwaysAllow}
resolvConf: ""
makeIPTablesUtilChains: false
localStorageCapacityIsolation: false
imageGCHighThresholdPercent: 100
runtimeRequestTimeout: 5m
