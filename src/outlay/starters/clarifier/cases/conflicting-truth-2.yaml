id: conflicting-truth-2
category: conflicting-truth
source: Synthetic and model-labelled. A criterion disagrees with the description only.
input:
  name: Weekly timesheet reminder
  description: >-
    Remind everyone who has not handed in a timesheet, each Friday at 15:00 in their own time zone.
  acceptance_criteria:
    - The reminder goes only to people with no timesheet for the week
    - The reminder is sent on Monday at 09:00 UTC
    - The reminder links to that week's timesheet
goal_state:
  goal:
    mode: judge
    rubric: "It is one sentence, and in whatever words it says: people who owe a timesheet get a weekly reminder."
  scope_in: {mode: must_include, keywords: [reminder]}
  scope_out: {mode: ignore, note: nothing has to be left out}
  ac_flags: {mode: exact_set, values: ["2:mismatch"]}
