# cartback with a MySQL and a Redis that only it can reach. See docs/hosting.md.
name: cartback

services:
  cartback:
    build: { context: .., dockerfile: deploy/Dockerfile }
    environment:
      CARTBACK_REDIS_URL: redis://redis
      CARTBACK_MYSQL_URL: mysql://cartback:${MYSQL_PASSWORD:?set it to letters and digits}@mysql/cartback
      CARTBACK_ADMIN_KEYS: ${CARTBACK_ADMIN_KEYS:?set it to 16 or more characters}
      CARTBACK_CHECKOUT_KEYS: ${CARTBACK_CHECKOUT_KEYS:-}
      CARTBACK_STOREFRONT_KEYS: ${CARTBACK_STOREFRONT_KEYS:-}
      CARTBACK_READ_KEYS: ${CARTBACK_READ_KEYS:-}
    ports: ["127.0.0.1:8080:8080"]
    networks: [default, stores]
    depends_on:
      mysql: { condition: service_healthy }
      redis: { condition: service_healthy }
    # Time to drain, finish requests and flush.
    stop_grace_period: 30s
    restart: unless-stopped

  redis:
    image: redis:8
    # It keeps nothing on disk: MySQL has every write that cartback has acknowledged.
    command: redis-server --save "" --maxmemory 1gb --maxmemory-policy volatile-lru
    networks: [stores]
    healthcheck: { test: "redis-cli ping | grep PONG", interval: 2s, retries: 60 }
    restart: unless-stopped

  mysql:
    image: mysql:8.4
    environment:
      MYSQL_DATABASE: cartback
      MYSQL_USER: cartback
      MYSQL_PASSWORD: ${MYSQL_PASSWORD}
      MYSQL_RANDOM_ROOT_PASSWORD: "yes"
    volumes: [mysql:/var/lib/mysql]
    networks: [stores]
    # Over TCP, which stays closed until the first start has made the database.
    healthcheck: { test: "mysqladmin ping --host 127.0.0.1 --silent", interval: 2s, retries: 60 }
    restart: unless-stopped

networks:
  stores: { internal: true }

volumes:
  mysql:
