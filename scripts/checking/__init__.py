"""How `agentbench check` tests a suite's checks: it plays each reference, and cheats that should fail."""
