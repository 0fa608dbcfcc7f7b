include: exp3
title: "Table 2: CRVD indoor"
