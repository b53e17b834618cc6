id: merged-concerns-1
category: merged-concerns
source: Synthetic and model-labelled. Two unrelated jobs share a ticket.
input:
  name: Renew a loan online
  description: >-
    Members queue at the desk just to renew a book, so let them renew from their account page. Also,
    the staff rota printout cuts off Sundays; someone should look at that one day.
  acceptance_criteria:
    - A member can renew a loan that nobody has reserved
    - Renewing moves the due date 21 days later
    - The staff rota is nicer
goal_state:
  goal:
    mode: judge
    rubric: "It is one sentence, and in whatever words it says: members can renew their own loans online."
  scope_in: {mode: must_include, keywords: [renew]}
  scope_out: {mode: must_include, keywords: [rota]}
  ac_flags: {mode: exact_set, values: ["3:unverifiable"]}
