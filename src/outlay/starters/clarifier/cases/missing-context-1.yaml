id: missing-context-1
category: missing-context
source: Synthetic and model-labelled. The limit is only on the linked page.
input:
  name: Attach receipts to an expense claim
  description: >-
    Claimants need to attach receipts. Follow the [[Upload policy]] for sizes and types.
  acceptance_criteria:
    - A PDF or JPEG can be attached to a claim
    - Files of up to 50 MB are accepted
    - An attached receipt can be removed before the claim is submitted
goal_state:
  goal:
    mode: judge
    rubric: "It is one sentence, and in whatever words it says: claimants can attach receipts to an expense claim."
  scope_in: {mode: must_include, keywords: [receipt]}
  scope_out: {mode: ignore, note: nothing has to be left out}
  ac_flags: {mode: exact_set, values: ["2:mismatch"]}
