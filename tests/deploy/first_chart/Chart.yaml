apiVersion: v2
name: gpuvitals
description: What an upgrade inherits from the first release, namely its values and its selector. Never change them.
version: 0.1.0
