# Every key that release 0.1.0 knew. Never edit this file: it stands for those that users hold.
version: 1
name: Made-up loans
description: All the keys of format 1.
data: {file: loans.csv, encoding: utf-8, decimal: ".", date_format: "%d/%m/%Y"}
target: status
bad: [late, written off]
good: paid
seed: 3
costs: {missed_default: 4, declined_good: 2}
selection: {iv_floor: 0.01, iv_ceiling: 3}
id: loan
date: applied
protected:
  sex: {label: Sex, values: {1: female, 2: male}}
  age: {kind: numeric}
features:
  debt:
    label: Debt
    direction: higher_risk
    edges: [300, 600]
    special_codes: {-9: no record}
    missing: [refused]
    change: {direction: down, min: 0, max: 900}
  income: {direction: lower_risk, special_codes: [-1]}
  job: {kind: categorical, values: {a: clerk}}
left_out: {branch: Not asked for.}
