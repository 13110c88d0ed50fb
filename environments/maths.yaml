kind: Environment
name: maths
description: Exact and symbolic mathematics. Solve equations, differentiate, integrate, simplify and convert units.
packages: [sympy, mpmath, pint]
preload: [sympy]
check: |
  import pint, sympy
  x = sympy.Symbol("x")
  assert sympy.solve(x**2 - 4) == [-2, 2]
  assert round(pint.Quantity(1, "mile").to("m").magnitude) == 1609
