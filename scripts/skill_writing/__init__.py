"""How `agentbench skill` has a teacher model write a Skill."""
