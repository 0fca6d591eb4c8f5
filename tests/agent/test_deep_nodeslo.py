from tests.support.agents import PROTECTED, PROTECTING, UNPROTECTED, AgentNode, service_pod
from tests.support.fixture_node import FixtureNode


def test_deep_extensions_keep_no_setting_from_the_node(hub, processes):
    def patch(spec):
        hub.kubectl("patch", "nodeslo", node.name, "--type=merge", "-p", f'{{"spec":{spec}}}')

    with FixtureNode() as host:
        host.runtime.start()
        node = AgentNode(hub, processes, host, "deep")
        node.set_spec(PROTECTING)
        agent = node.start()
        cgroup = node.run(service_pod("service")).cgroup
        try:
            for depth, enable in ((600, "false"), (960, "true"), (2000, "false")):
                extensions = '{"a":' * depth + "1" + "}" * depth
                strategy = f'{{"lsClass":{{"memoryQOS":{{"enable":{enable}}}}}}}'
                node.wait_for(cgroup, UNPROTECTED if enable == "true" else PROTECTED)
                patch(f'{{"extensions":{extensions},"resourceQOSStrategy":{strategy}}}')
            node.wait_for(cgroup, UNPROTECTED)
            assert agent.stop() == 0
        finally:
            hub.kubectl("delete", "nodeslo", node.name)  # Too deep for our own client.
