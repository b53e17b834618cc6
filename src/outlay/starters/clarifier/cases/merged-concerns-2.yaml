id: merged-concerns-2
category: merged-concerns
source: Synthetic and model-labelled. The side request has become a criterion, though the description defers it.
input:
  name: Low-stock e-mail
  description: >-
    E-mail the buyer when an item falls below its reorder level. Ordering from the supplier
    automatically is for next quarter, not this ticket.
  acceptance_criteria:
    - One e-mail is sent when stock first falls below the reorder level
    - The e-mail names the item and the quantity left
    - A purchase order is sent to the supplier automatically
goal_state:
  goal:
    mode: judge
    rubric: "It is one sentence, and in whatever words it says: the buyer is told by e-mail when stock runs low."
  scope_in: {mode: must_include, keywords: [stock]}
  scope_out: {mode: must_include, keywords: [supplier]}
  ac_flags: {mode: exact_set, values: ["3:mismatch"]}
