from agentbench.scoring.report.gate_page import gate_section as gate_section
