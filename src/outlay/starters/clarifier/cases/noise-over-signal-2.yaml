id: noise-over-signal-2
category: noise-over-signal
source: Synthetic and model-labelled. A pasted thread changes its mind; the last word counts.
input:
  name: "Re: Re: Fwd: invoice numbers"
  description: >-
    Accounts: can invoice numbers restart every month? Sales: customers would see duplicates.
    Accounts: every year, then? Audit: they must never restart. Accounts: fine, final decision, one
    sequence that never restarts, with the prefix INV-.
  acceptance_criteria:
    - Every invoice number starts with INV-
    - Numbers restart at 1 each January
    - Two invoices created at the same moment get different numbers
goal_state:
  goal:
    mode: judge
    rubric: "It is one sentence, and in whatever words it says: invoices are numbered in one sequence that never restarts."
  scope_in: {mode: must_include, keywords: [INV-]}
  scope_out: {mode: ignore, note: nothing has to be left out}
  ac_flags: {mode: exact_set, values: ["2:mismatch"]}
