id: conflicting-truth-3
category: conflicting-truth
source: Synthetic and model-labelled. The description is silent, so the clash is between criteria alone.
input:
  name: 團購的成團門檻
  description: >-
    團購要有最低人數，截止時由系統判定是否成團。
  acceptance_criteria:
    - 截止時滿 10 人即成團
    - 截止時未滿 20 人一律不成團
    - 不成團時，三個工作天內退回訂金
goal_state:
  goal:
    mode: judge
    rubric: "It is one sentence, and in whatever words it says: 系統在截止時依最低人數判定團購是否成立。"
  scope_in: {mode: must_include, keywords: [成團]}
  scope_out: {mode: ignore, note: nothing has to be left out}
  ac_flags: {mode: exact_set, values: ["2:conflict"]}
