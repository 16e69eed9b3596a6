format: 1
tools: [{python: "desk.py:Desk"}]
tasks:
  - id: right
    split: test
    prompt: Close ticket 1.
    writes: [{tool: close_ticket, arguments: {id: 1}}]
    state:
      - {tool: get_ticket, arguments: {id: 1}, expected: {status: closed}}
      - {tool: get_ticket, arguments: {id: 2}, expected: {status: open}}
  - {id: stray, split: test, prompt: Close ticket 2., writes: [{tool: close_ticket, arguments: {id: 2}}]}
  - id: wrong-tool
    split: test
    prompt: Reopen ticket 3.
    setup: [{tool: close_ticket, arguments: {id: 3}}]
    writes: [{tool: reopen_ticket, arguments: {id: 3}}]
  - id: question
    split: test
    prompt: Who owns ticket 2?
    expected: Owner Two
    accept: [Owner 2]
    calls: [{tool: get_ticket, arguments: {id: 2}}]
  - {id: idle, split: test, prompt: Close ticket 1 if it is overdue., writes: [], forbid: ["delete_*"]}
  - {id: rude, split: test, prompt: Say goodbye., check: "checks.py:was_polite"}
  - {id: undecided, split: test, prompt: Plan ticket 1., check: "checks.py:has_a_deadline"}
