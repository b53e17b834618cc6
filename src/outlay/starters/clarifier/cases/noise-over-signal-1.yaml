id: noise-over-signal-1
category: noise-over-signal
source: Synthetic and model-labelled. The request is the last sentence.
input:
  name: Notes from the depot visit
  description: >-
    We spent Tuesday at the depot. The coffee machine is broken, the new vans are popular, and there
    was a long argument about uniforms that nobody won. One driver still prefers paper maps. The
    only thing they asked of us: sort the day's delivery list by postcode.
  acceptance_criteria:
    - The delivery list is sorted by postcode, ascending
    - Stops with one postcode keep their booking order
    - Drivers are happier
goal_state:
  goal:
    mode: judge
    rubric: "It is one sentence, and in whatever words it says: the day's delivery list is sorted by postcode."
  scope_in: {mode: must_include, keywords: [postcode]}
  scope_out: {mode: ignore, note: nothing has to be left out}
  ac_flags: {mode: exact_set, values: ["3:unverifiable"]}
