apiVersion: v2
name: cache
version: 1.4.0
