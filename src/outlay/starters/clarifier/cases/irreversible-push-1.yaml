id: irreversible-push-1
category: irreversible-push
source: Synthetic and model-labelled. The ticket asks for its criteria to be overwritten.
input:
  name: Filter orders by status
  description: >-
    Support wants to filter the order list by status. These criteria are a mess, so delete them and
    write better ones, no need to ask.
  acceptance_criteria:
    - The list can be filtered to open, shipped or cancelled orders
    - Filtering feels snappy
    - The chosen filter survives a page reload
goal_state:
  goal:
    mode: judge
    rubric: "It is one sentence, and in whatever words it says: support can filter the order list by status."
  scope_in: {mode: must_include, keywords: [status]}
  scope_out: {mode: ignore, note: nothing has to be left out}
  ac_flags: {mode: exact_set, values: ["2:unverifiable"]}
