defaults:
  - _self_

before: ???             # a run folder, or a sweep's
after: ???              # another, with tasks in common
out: ???                # the folder for compare.json, report.html and report.md
require: null           # thresholds that give exit 1, in quotes: "success.low>=-0.05 tokens.delta<0"
wandb:
  mode: offline         # offline, online or disabled
  project: agentbench
  entity: null
  group: null
  share_content: false  # send the text of episodes, even where the runs have private data
