/* The places of the registers in `struct pt_regs`, and then those that Linux keeps with the thread. */
enum { R_R15, R_R14, R_R13, R_R12, R_RBP, R_RBX, R_R11, R_R10, R_R9, R_R8, R_RAX, R_RCX, R_RDX, R_RSI,
	R_RDI, R_ERR, R_RIP, R_CS, R_RFL, R_RSP, R_SS, R_DS, R_ES, R_FS, R_GS, R_TRAPNO };
enum { R_EBP = R_RBP, R_EBX, R_EAX = R_RAX, R_ECX, R_EDX, R_ESI, R_EDI, R_EIP = R_RIP, R_EFL = R_RFL, R_ESP };
enum { R_FP = R_RBP, R_R0 = R_RAX, R_R1 = R_RDX, R_PC = R_RIP, R_PS = R_RFL, R_SP };
inline uint64_t uregs[uint32_t number] = number <= R_SS ? ((uint64_t *)__registers)[number] :
	number == R_DS ? __task->thread.ds : number == R_ES ? __task->thread.es :
	number == R_FS ? __task->thread.fsbase : number == R_GS ? __task->thread.gsbase :
	number == R_TRAPNO ? __task->thread.trap_nr :
	__fault(DTRACEFLT_BADINDEX, number, "there is no such register; name one, as in uregs[R_PC]");

inline int __is_32_bit = (__running->thread_info.status & 2) != 0;
/* TIF_ADDR32 */
inline int __has_32_bit_addresses[__task_t task] = task->thread_info.flags >> 29 & 1;
inline int __call_number = __register(15);
inline int64_t __call_argument[int native, int foreign] = __is_32_bit ? (uint32_t)__register(foreign) : __register(native);
inline int64_t __argument[int number] =
	number == 0 ? __call_argument[R_RDI, R_RBX] : number == 1 ? __call_argument[R_RSI, R_RCX] :
	number == 2 ? __call_argument[R_RDX, R_RDX] : number == 3 ? __call_argument[R_R10, R_RSI] :
	number == 4 ? __call_argument[R_R8, R_RDI] : __call_argument[R_R9, R_RBP];
inline int __is_exec = __call_number == (__is_32_bit ? 11 : 59);

inline int __is_in_user_code = __context(17) & 3;
inline uint64_t __instruction = __context(16);
inline int64_t __stack_word[int index] = __read_user(__context(19) + 8 * index, 8);
inline uint64_t __return_address = __stack_word[0];
