apiVersion: v2
name: rival
description: Owns objects of the names that Koordinator's chart has, for the takeover's tests. It runs nothing.
version: 0.0.1
