"""How `agentbench check` tests a suite's checks: it runs each reference, and cheats that should fail."""
