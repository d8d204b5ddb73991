/* SPDX-License-Identifier: BSD-2-Clause */
/* Small language aids: array sizes, scope-based clean-up, and hand-over out of it. */
#pragma once

#include <stdio.h>
#include <stdlib.h>
#include <sys/param.h> /* MIN and MAX */
#include <unistd.h>

#define ARRAY_SIZE(array) (sizeof(array) / sizeof((array)[0]))
#define UNUSED __attribute__((unused))
#define PRINTF(format_at, args_at) __attribute__((format(printf, format_at, args_at)))

/* After DEFINE_CLEANUP(struct x *, x_free), a variable marked CLEANUP(x_free) frees itself. */
/* NOLINTBEGIN(bugprone-macro-parentheses): one argument is a type */
#define DEFINE_CLEANUP(type, destructor)                             \
	UNUSED static inline void destructor##_cleanup(type *object) \
	{                                                            \
		if (*object)                                         \
			destructor(*object);                         \
	}
/* NOLINTEND(bugprone-macro-parentheses) */
#define CLEANUP(destructor) __attribute__((cleanup(destructor##_cleanup)))
/* For a struct on the stack, whose address the function is given. */
#define CLEAR(function) __attribute__((cleanup(function)))

/* Takes a pointer or descriptor out of a variable that would otherwise release it. */
#define TAKE(pointer)                               \
	({                                          \
		typeof(pointer) taken_ = (pointer); \
		(pointer) = NULL;                   \
		taken_;                             \
	})
#define TAKE_FD(fd)                \
	({                         \
		int taken_ = (fd); \
		(fd) = -1;         \
		taken_;            \
	})

UNUSED static inline void free_cleanup(void *pointer)
{
	free(*(void **)pointer);
}

UNUSED static inline void close_cleanup(const int *fd)
{
	if (*fd >= 0)
		close(*fd);
}

DEFINE_CLEANUP(FILE *, fclose)
