defaults:
  - _self_
  - model: null # a local model gives the exact prompt and token count; with none, the request to a server is shown
  - agent: json # whose prompt is shown
  - sandbox: auto # where the tasks' solutions run

suite: ??? # a bundled suite's name, or a suite file
replay: true # play each task's reference and some cheats, where that changes no real data, and run the solutions
revision: null # of a suite's library: a git ref or a version
tier: null # of a suite's library: bare, clone or skill
