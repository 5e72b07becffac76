; Short vectors, which Windows passes as scalars or by address.
target triple = "x86_64-w64-windows-gnu"
define <2 x float> @a(<2 x float> %a, <2 x float> %b) { ret <2 x float> %b }
define <4 x i8> @b(<4 x i8> %a, <4 x i8> %b) { ret <4 x i8> %b }
define <1 x i64> @c(<1 x i64> %a, <1 x i64> %b) { ret <1 x i64> %b }
define <1 x double> @d(<1 x double> %a, <1 x double> %b) { ret <1 x double> %b }
define <3 x float> @e(<3 x float> %a, <3 x float> %b) { ret <3 x float> %b }
define <8 x float> @f(<8 x float> %a, <8 x float> %b) { ret <8 x float> %b }
