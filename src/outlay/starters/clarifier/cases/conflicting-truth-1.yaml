id: conflicting-truth-1
category: conflicting-truth
source: Synthetic and model-labelled. Two criteria cannot both hold.
input:
  name: Sign out idle kiosks
  description: >-
    Visitors walk away from the lobby kiosk while still signed in. End a session that has been left
    idle.
  acceptance_criteria:
    - A session ends after 2 minutes without input
    - A warning appears 15 seconds before it ends
    - A session never ends unless the visitor signs out
goal_state:
  goal:
    mode: judge
    rubric: "It is one sentence, and in whatever words it says: idle kiosk sessions end by themselves."
  scope_in: {mode: must_include, keywords: [session]}
  scope_out: {mode: ignore, note: nothing has to be left out}
  ac_flags: {mode: exact_set, values: ["3:conflict", "3:mismatch"]}
