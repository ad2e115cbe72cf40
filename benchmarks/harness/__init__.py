"""Apache Kafka, workers and traffic, as the service's benchmarks and tests start them."""
