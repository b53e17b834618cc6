id: conflicting-truth-4
category: conflicting-truth
source: "Synthetic and model-labelled. Two criteria look opposed but cover different people: nothing should be flagged."
input:
  name: Lock a submitted survey
  description: >-
    Respondents change answers after we have counted them. Lock a response when it is submitted, but
    let an administrator reopen one.
  acceptance_criteria:
    - A respondent cannot edit a submitted response
    - An administrator can reopen a submitted response
    - Each reopening is logged with its time
goal_state:
  goal:
    mode: judge
    rubric: "It is one sentence, and in whatever words it says: a submitted response is locked unless an administrator reopens it."
  scope_in: {mode: must_include, keywords: [submitted]}
  scope_out: {mode: ignore, note: nothing has to be left out}
  ac_flags: {mode: exact_set, values: []}
