replicas: 1
image: example.com/cache:7
password: ""
