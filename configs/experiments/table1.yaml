include: [exp1, exp2]
title: "Table 1: Experiments I and II"
