#!/bin/bash
# SPDX-License-Identifier: BSD-2-Clause
# lbd, dpid and tcshape on one interface.
exec /usr/bin/python3 scripts/demo.d/together.py
