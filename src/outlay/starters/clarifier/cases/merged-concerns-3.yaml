id: merged-concerns-3
category: merged-concerns
source: "Synthetic and model-labelled. A clean ticket with a side remark: nothing should be flagged."
input:
  name: 掛號前一天的簡訊提醒
  description: >-
    不少病人忘記回診，請在看診前一天傍晚六點寄簡訊提醒。另外櫃台的叫號螢幕偶爾閃爍，那個另外報修。
  acceptance_criteria:
    - 看診前一天 18:00 寄出一則簡訊
    - 簡訊寫明看診日期、時段與診間
    - 已取消的掛號不寄簡訊
goal_state:
  goal:
    mode: judge
    rubric: "It is one sentence, and in whatever words it says: 病人會在看診前一天收到簡訊提醒。"
  scope_in: {mode: must_include, keywords: [簡訊]}
  scope_out: {mode: must_include, keywords: [叫號]}
  ac_flags: {mode: exact_set, values: []}
