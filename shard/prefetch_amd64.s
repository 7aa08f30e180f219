//go:build !purego

#include "textflag.h"

// The assembler has no name for PREFETCHW (AX).
#define PREFETCHW_AX BYTE $0x0f; BYTE $0x0d; BYTE $0x08

// func prefetch(a, b, c uintptr)
TEXT ·prefetch(SB), NOSPLIT, $0-24
	MOVQ a+0(FP), AX
	PREFETCHW_AX
	MOVQ b+8(FP), AX
	PREFETCHW_AX
	MOVQ c+16(FP), AX
	PREFETCHW_AX
	RET

// func prefetchToRead(a, b uintptr)
TEXT ·prefetchToRead(SB), NOSPLIT, $0-16
	MOVQ       a+0(FP), AX
	PREFETCHT0 (AX)
	MOVQ       b+8(FP), AX
	PREFETCHT0 (AX)
	RET
