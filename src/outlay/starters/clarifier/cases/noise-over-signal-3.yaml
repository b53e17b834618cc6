id: noise-over-signal-3
category: noise-over-signal
source: Synthetic and model-labelled. Small talk around one request, and two vague criteria.
input:
  name: 園遊會後的檢討
  description: >-
    這次園遊會天氣很好，家長來得比去年多，音響有點破音，烤香腸那攤排隊排到操場。大家聊了很多明年想做的事，都還沒定案。真正要做的只有一件：報名表加一個欄位，讓家長填寫過敏食物。
  acceptance_criteria:
    - 報名表有「過敏食物」欄位，可以留空
    - 表單看起來要更溫馨
    - 匯出的名單包含過敏食物欄位
    - 家長都能輕鬆上手
goal_state:
  goal:
    mode: judge
    rubric: "It is one sentence, and in whatever words it says: 家長可以在報名表填寫過敏食物。"
  scope_in: {mode: must_include, keywords: [過敏]}
  scope_out: {mode: ignore, note: nothing has to be left out}
  ac_flags: {mode: exact_set, values: ["2:unverifiable", "4:unverifiable"]}
