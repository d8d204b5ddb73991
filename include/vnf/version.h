/* SPDX-License-Identifier: BSD-2-Clause */
/* The library's version, and the mark of what it exports. */
#ifndef VNF_VERSION_H
#define VNF_VERSION_H

#define VNF_API __attribute__((visibility("default")))

#ifdef __cplusplus
extern "C" {
#endif

/* The version of the library in use, as "MAJOR.MINOR.PATCH". */
VNF_API const char *vnf_version(void);

#ifdef __cplusplus
}
#endif

#endif
