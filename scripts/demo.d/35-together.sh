#!/bin/bash
# SPDX-License-Identifier: BSD-2-Clause
exec /usr/bin/python3 scripts/demo.d/together.py
