format: 1
command: run
suite: suite.yaml
model:
  _target_: player.Player
  name: scripted
  temperature: 0.0
  max_tokens: null
  format: auto
  price: null
agent:
  _target_: agentbench.JsonAgent
sandbox: null
split: null
repeats: null
limit: null
seed: 0
concurrency: null
max_steps: 10
max_seconds: 600.0
faults: null
revision: null
tier: null
judge: null
require: null
context: null
markers: []
provenance:
  suite_hash: 2236a9a5364e35ef
  tools_hash: 128baa9dc4fce8fd
  system_hash: 74234e98afe7498f
  model: {}
  deterministic: false
  versions:
    python: "3.11.7"
    agentbench-loop: "0.1.0"
    torch: 2.13.0+cpu
    transformers: "5.27.1"
    trl: "1.20.0"
    peft: "0.22.0"
    scikit-learn: "1.9.1"
  hardware:
    system: Linux
    cpu: AMD EPYC
    cores: 2
  checks_hash: 482f4617ac472c35
  planned: 7
