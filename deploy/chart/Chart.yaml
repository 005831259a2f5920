apiVersion: v2
name: ysearch
description: A search engine whose data lives in an object store
version: 0.1.0
appVersion: 0.1.0
