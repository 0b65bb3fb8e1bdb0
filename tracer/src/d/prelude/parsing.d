/* Reading numbers and JSON out of strings. */

static string __input;
static int __cursor;
inline char __peek = __cursor < __string_bytes ? __input[__cursor] : 0;
inline int __accept[char letter] = __peek == letter && ++__cursor;
inline int __is_blank[char letter] = letter == ' ' || letter >= '\t' && letter <= '\r';
inline int __skip_blanks = (__repeat(__string_bytes, __is_blank[__peek] && ++__cursor), 1);

static int __is_negative;
static uint64_t __number;
inline int __digit[char letter] = letter >= '0' && letter <= '9' ? letter - '0' :
	(letter | 32) >= 'a' && (letter | 32) <= 'z' ? (letter | 32) - 'a' + 10 : 36;
inline int __take_digit[int digit, int base] = digit < base && (__number = __number * base + digit, ++__cursor);
inline int64_t strtoll__2[string text, int base] = (
	base < 2 || base > 36 ? __fault(DTRACEFLT_ILLOP, base) : (__input = text, __cursor = __number = 0),
	__skip_blanks,
	(__is_negative = __accept['-']) || __accept['+'],
	base == 16 && __accept['0'] && (__accept['x'] || __accept['X']),
	__repeat(__string_bytes, __take_digit[__digit[__peek], base]),
	__is_negative ? -__number : __number);
inline int64_t strtoll__1[string text] = strtoll(text, 10);

/* A value ends, outside its strings and brackets, at a blank or a separator. One that never does gives 0. */
static int __nesting, __in_quotes, __value_start;
inline int __goes_on[char letter] = !letter ? 0 :
	__in_quotes ? (letter == '\\' ? ++__cursor : letter == '"' ? (__in_quotes = 0) : 0, 1) :
	letter == '"' ? (__in_quotes = 1) :
	letter == '{' || letter == '[' ? ++__nesting :
	letter == '}' || letter == ']' ? __nesting && (__nesting--, 1) :
	__nesting || letter != ',' && letter != ':' && !__is_blank[letter];
inline int __skip_value = (
	__skip_blanks,
	__value_start = __cursor,
	__nesting = __in_quotes = 0,
	__repeat(__string_bytes, __goes_on[__peek] && ++__cursor),
	__cursor > __value_start && !__nesting && !__in_quotes);
inline string __skipped = __input[__value_start] == '"' ?
	__part[__input, __value_start + 1, __cursor - __value_start - 2] : __part[__input, __value_start, __cursor - __value_start];

/* A selector such as `a.b[2]` is followed step by step, each to the start of a value. */
static string __selector, __step_name;
static int __step_start, __step_end, __is_found, __is_object, __place;
inline int __is_in_step[char letter] = letter && letter != '.' && letter != '[' && letter != ']';
inline int __next_step = (
	__repeat(4, __selector[__step_end] && !__is_in_step[__selector[__step_end]] && ++__step_end),
	__step_start = __step_end,
	__repeat(__string_bytes, __is_in_step[__selector[__step_end]] && ++__step_end),
	__step_name = __part[__selector, __step_start, __step_end - __step_start],
	__step_end > __step_start);
inline int __is_wanted_member = __is_object ?
	__skip_value && (__is_found = __skipped == __step_name, __skip_blanks, __accept[':']) && __is_found :
	lltostr(__place++) == __step_name;
inline int __take_step = (
	__skip_blanks,
	__is_object = __peek == '{',
	__is_found = __place = 0,
	(__accept['{'] || __accept['[']) &&
		__repeat(__string_bytes, !(__is_found = __is_wanted_member) && __skip_value && __skip_blanks && __accept[',']),
	__is_found);
inline string json__2[string text, string selector] = (
	__input = text,
	__selector = selector,
	__cursor = __step_end = __is_found = 0,
	__repeat(__string_bytes, __next_step && __take_step),
	/* A value that reaches the end of the string may have been cut short with it. */
	__is_found && __skip_value && __peek ? __skipped : "");
