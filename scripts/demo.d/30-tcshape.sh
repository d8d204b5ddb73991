#!/bin/bash
# SPDX-License-Identifier: BSD-2-Clause
# Floods one limit with large datagrams, under plain HTB and under tcshape.
exec /usr/bin/python3 scripts/demo.d/tcshape.py
