# The agent gets `input`. Each field of its output is checked against `goal_state`, which it never sees.
- id: double-charge
  input: {message: "I was charged twice. Please refund one of them today."}
  goal_state:
    team: {mode: equals, value: billing}
    tags: {mode: exact_set, values: [refund, urgent]}

- id: locked-out
  input: {message: "The password reset email never arrives."}
  goal_state:
    team: {mode: equals, value: support}
    tags: {mode: exact_set, values: [password]}
