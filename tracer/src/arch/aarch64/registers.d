/* The places of the registers in `struct pt_regs`. */
enum { R_X0, R_X1, R_X2, R_X3, R_X4, R_X5, R_X6, R_X7, R_X8, R_X9, R_X10, R_X11, R_X12, R_X13, R_X14, R_X15,
	R_X16, R_X17, R_X18, R_X19, R_X20, R_X21, R_X22, R_X23, R_X24, R_X25, R_X26, R_X27, R_X28, R_X29, R_X30,
	R_SP, R_PC, R_PS };
enum { R_R0 = R_X0, R_R1, R_FP = R_X29, R_LR };
inline uint64_t uregs[uint32_t number] = number <= R_PS ? ((uint64_t *)__registers)[number] :
	__fault(DTRACEFLT_BADINDEX, number, "there is no such register; name one, as in uregs[R_PC]");

/* TIF_32BIT */
inline int __has_32_bit_addresses[__task_t task] = task->thread_info.flags >> 22 & 1;
inline int __is_32_bit = __has_32_bit_addresses[__running];
inline int __call_number = ((struct pt_regs *)__registers)->syscallno;
inline int64_t __call_argument[int64_t value] = __is_32_bit ? (uint32_t)value : value;
/* The result takes the place of the first argument, which the kernel keeps after the registers. */
inline int64_t __argument[int number] = __call_argument[
	number == 0 ? __register(34) : number == 1 ? __register(1) : number == 2 ? __register(2) :
	number == 3 ? __register(3) : number == 4 ? __register(4) : __register(5)];
inline int __is_exec = __call_number == (__is_32_bit ? 11 : 221);

inline int __is_in_user_code = (__context(R_PS) & 0xf) == 0;
inline uint64_t __instruction = __context(R_PC);
inline int64_t __stack_word[int index] = __read_user(__context(R_SP) + 8 * index, 8);
inline uint64_t __return_address = __context(R_LR);
