<?xml version="1.0" encoding="UTF-8"?>
<!-- The drivers of the stock gRPC clients for Java. The Go tests in the parent folder build and run them. -->
<project xmlns="http://maven.apache.org/POM/4.0.0">
  <modelVersion>4.0.0</modelVersion>
  <parent>
    <groupId>raftmq</groupId>
    <artifactId>e2e</artifactId>
    <version>0</version>
    <relativePath>../../java</relativePath>
  </parent>
  <artifactId>grpc</artifactId>
  <packaging>pom</packaging>

  <modules>
    <module>client</module>
    <module>spring</module>
  </modules>

  <build>
    <plugins>
      <plugin>
        <artifactId>maven-compiler-plugin</artifactId>
        <configuration>
          <compileSourceRoots>
            <root>${project.basedir}/src</root>
            <root>${project.basedir}/../common</root>
          </compileSourceRoots>
        </configuration>
      </plugin>
    </plugins>
  </build>
</project>
