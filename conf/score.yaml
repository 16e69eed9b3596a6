defaults:
  - _self_
  - optional model@judge: null # the model that grades rubrics and `match: judge`
  - optional model@adversary: null # the model that tries to infer private facts from the outbound calls

runs: ???               # a run folder, a folder of runs, or a list of them
require: null           # thresholds that give exit 1, in quotes: "success>=0.8 error_rate.high<=10%"
suite: null             # grade by this suite's checks instead of the stored ones; needs `out`
out: null               # with `suite`: the folder for the regraded copy
private: null           # a suite file whose `private` values are looked for; the run folder keeps them
outbound: null          # tools whose arguments leave the organisation: a name, a pattern or a list
private_tools: null     # tools whose results are private
scorers: null           # your own functions, as file.py:name or a list; the run folder keeps what they return
