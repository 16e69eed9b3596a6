defaults:
  - _self_
  - model@teacher: ???  # writes the Skill: a preset, or hf or openai with teacher.name=…
  - model@student: ???  # tries it; chosen in the same way
  - agent: json         # how the models act
  - sandbox: auto       # where an agent's code and commands run
  - optional model@judge: null  # grades rubrics and `match: judge`
  - optional model@user: null   # plays the user, in tasks that have a `user`

suite: ???              # shop, or a suite file
out: ???                # a folder; an unfinished one is resumed
students: {}            # more students, each under a name: students.big=openai students.big.name=…
name: null              # of the Skill; the suite's
split: null             # the held-out tasks: validation, calibration or test; all three
limit: null             # at most this many tasks for each model
train_limit: 28         # and at most this many for the teacher
tolerance: 0.02         # a larger fall in a student's success is harm
repeats: null           # episodes a task; the task's `runs`, else 1
seed: 0
concurrency: null       # episodes at once; each model's own default
max_steps: null         # replies an episode; the suite's own, else 10
max_seconds: 600        # for one episode's tool calls and code
revision: null          # of a suite's library: a git ref or a version
tier: null              # the teacher's: bare, clone or skill. Students always work in bare
