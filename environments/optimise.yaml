kind: Environment
name: optimise
description: Linear and integer programming and constraint solving. Schedules, routes, assignments and packing.
instructions: Give each solver a time limit, so that it returns its best answer before the run's cap.
packages: [ortools]
check: |
  from ortools.sat.python import cp_model
  model, solver = cp_model.CpModel(), cp_model.CpSolver()
  x = model.new_int_var(0, 10, "x")
  model.add(3 * x <= 20)
  model.maximize(x)
  assert solver.solve(model) == cp_model.OPTIMAL and solver.value(x) == 6
