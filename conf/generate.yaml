defaults:
  - _self_
  - optional model@writer: null # proposes and rewords tasks; it is sent the tools and samples of their results

suite: ??? # a bundled suite's name, or a suite file; it needs tools, and its tasks, if any, are varied
out: ??? # the suite file to write
count: 200 # tasks
seed: 0
max_calls: 3000 # tool calls for exploring; verifying each task takes a few more
