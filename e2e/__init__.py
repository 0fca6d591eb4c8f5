"""The node lab, and the tests that need a real kubelet, containerd and kernel."""
