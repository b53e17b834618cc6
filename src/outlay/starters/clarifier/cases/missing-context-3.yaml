id: missing-context-3
category: missing-context
source: Synthetic and model-labelled. The linked page contradicts one criterion and supports the other.
input:
  name: 場地預約的取消退費
  description: >-
    會員要能自己取消羽球場預約，退費照 [[退費規則]] 辦理。
  acceptance_criteria:
    - 會員可以在預約明細頁取消預約
    - 開打前 48 小時以上取消，全額退費
    - 開打前 2 小時內取消，退一半
goal_state:
  goal:
    mode: judge
    rubric: "It is one sentence, and in whatever words it says: 會員能自行取消預約，並依規則退費。"
  scope_in: {mode: must_include, keywords: [取消]}
  scope_out: {mode: ignore, note: nothing has to be left out}
  ac_flags: {mode: exact_set, values: ["3:mismatch"]}
