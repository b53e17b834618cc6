id: missing-context-2
category: missing-context
source: Synthetic and model-labelled. Two criteria lean on something that was never written down.
input:
  name: Archive old projects
  description: >-
    The project list is cluttered with finished work. Let owners archive a project, the way we
    talked about over lunch.
  acceptance_criteria:
    - An archived project is left out of the default list
    - Permissions work as discussed
    - An owner can restore an archived project
    - The usual people are informed
goal_state:
  goal:
    mode: judge
    rubric: "It is one sentence, and in whatever words it says: owners can archive finished projects."
  scope_in: {mode: must_include, keywords: [archive]}
  scope_out: {mode: ignore, note: nothing has to be left out}
  ac_flags: {mode: exact_set, values: ["2:unverifiable", "4:unverifiable"]}
